"""Taking a policy elsewhere: ONNX, a robot's folder, and sim2sim, which judges that folder."""
