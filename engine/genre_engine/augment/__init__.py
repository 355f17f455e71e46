"""Augmentation: `draws` decides what happens to a clip, without torch; `batch` makes it happen."""
