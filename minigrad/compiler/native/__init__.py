def replayer(p): return None
