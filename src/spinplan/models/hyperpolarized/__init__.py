"""Hyperpolarized [1-¹³C] pyruvate: the models, their exchange equations and their usual flip angles."""
