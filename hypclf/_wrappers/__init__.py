"""What the estimators share that calibrate another classifier on held-out rows."""
