"""Quadratic penalties and smooth terms: their strengths, and the fits that use them."""
