"""Deciding. `decide.decide` maps a call and a session to a decision, with no side actions."""
