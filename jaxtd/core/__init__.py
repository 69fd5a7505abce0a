"""Foundations that every layer builds on: random draws, single entries of arrays, and spaces."""
