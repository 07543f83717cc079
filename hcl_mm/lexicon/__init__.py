"""WordNet, word senses and concreteness."""
