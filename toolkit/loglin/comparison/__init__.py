"""The experiment of Wiesler et al. (2013): every optimiser on one objective."""
