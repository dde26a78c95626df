"""Infers launches by evaluating the project's host code on stand-in values. None of that code is executed.

The evaluator is built in layers: `operations`, `objects`, `expressions`, `ranks`, `statements`, `definitions`,
`modules`. `world` makes the guesses, and `search` decides which functions to evaluate with which guesses.
"""
