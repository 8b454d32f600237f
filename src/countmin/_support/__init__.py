"""What knows nothing of sketches: compiler shims, small allocators, errors and argument checks."""
