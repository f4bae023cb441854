"""Inference with a trained model: PyTorch and ONNX runtimes, tiling, media files and export."""
