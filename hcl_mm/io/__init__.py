"""Text, tables, images, weights and downloads; atomic writes, stored-format versions and limits."""
