"""ONNX graphs: converting, running, editing and rendering them."""
