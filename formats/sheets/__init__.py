"""Tables as people save them: manifests and label sheets in CSV, xlsx or JSON Lines."""
