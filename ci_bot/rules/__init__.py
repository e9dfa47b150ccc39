"""A folder for each subject. The first line of each is its heading on the rules page."""
