"""The networks, the projection that follows them, and their export to ONNX."""
