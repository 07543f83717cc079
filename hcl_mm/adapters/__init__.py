"""HCL for MMAction2, MMSegmentation and MMDetection: a file each. None needs MMPretrain."""
