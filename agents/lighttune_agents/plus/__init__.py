"""lighttune-plus: our own agent, within LightTune's budget."""
