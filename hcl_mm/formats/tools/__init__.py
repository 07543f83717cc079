"""Labels in the formats that named tools, standards and data sets define."""
