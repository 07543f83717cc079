Import: [configs/difficulty/metafile.yml, configs/hcl/metafile.yml, configs/recipes/metafile.yml]
