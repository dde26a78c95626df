"""From observations to findings: settle, grade, suppress and merge."""
