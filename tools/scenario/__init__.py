"""Draws settings, connections and events from a seed, runs them live, and lets stock Suricata judge."""
