"""Readers of compiler output. They turn text into `model.evidence`, and know no rule."""
