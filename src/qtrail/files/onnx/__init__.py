"""Policies as ONNX models, which run on phones, boards and browsers without qtrail."""
