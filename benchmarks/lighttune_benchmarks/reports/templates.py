"""The templates of the HTML pages."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader


def page_templates() -> Environment:
    """Return them. They escape all that is filled in, so a user's text stays text."""
    return Environment(loader=FileSystemLoader(Path(__file__).parent / "page"), autoescape=True)
