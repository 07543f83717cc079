"""From images and clips to features: pretrained networks by name, their preprocessing, and the cache."""
