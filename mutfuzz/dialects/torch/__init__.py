"""PyTorch graphs: capturing, running, editing and rendering them."""
