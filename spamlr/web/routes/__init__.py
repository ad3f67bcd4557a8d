"""One blueprint for each page. A route only reads its request, calls a service, and renders."""
