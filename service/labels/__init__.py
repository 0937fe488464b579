"""What people say about crops: identities, pair labels and the annotation queue."""
