"""The torch modules that map pixels to a descriptor. The CPU backend runs their ONNX exports."""
