# Cython looks for the core's declarations under its module name; they live at the top level.
include "../../cmsketch_core.pxd"
