"""The local web app: routes that call the service functions, and the templates that show them."""
