"""What any long-running process needs: signals, logs, probes and child processes."""
