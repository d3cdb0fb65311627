"""What each picture of a result shows. `wilks.display.plots` draws it."""
