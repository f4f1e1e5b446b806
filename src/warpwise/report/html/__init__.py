"""One page that holds all it needs, and works offline."""

from warpwise.report.html.page import audit_html, optimization_html

__all__ = ["audit_html", "optimization_html"]
