"""The noise of an image series, measured place by place. `survey` has the method."""
