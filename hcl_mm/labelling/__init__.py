"""What to label, which labels are wrong, and how many photos of each class there are."""
