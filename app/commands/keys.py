"""The commands that make, list and revoke API keys."""

from typing import Annotated, Literal

import typer

from spred_reid.app.commands import terminal

keys = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)


@keys.command()
def create(
    name: Annotated[str, typer.Argument(help="Whose key it is. The audit log shows this.")],
    role: Annotated[
        Literal["admin", "investigator", "annotator", "camera", "auditor"],
        typer.Option(help="What the key may do."),
    ],
    site: Annotated[
        list[str] | None, typer.Option(help="Limit the key to this site. May be repeated.")
    ] = None,
    days: Annotated[
        int | None, typer.Option(min=1, max=36500, help="Make the key expire after this many days.")
    ] = None,
) -> None:
    """Print a new key. Only its hash is stored, so it cannot be shown again."""
    from spred_reid.service.access import api_keys

    print(
        api_keys.create_key(terminal.open_installation(), name, role, sites=site or (), days=days)
    )


@keys.command("list")
def list_keys() -> None:
    """Show every key, but not its secret."""
    from spred_reid.service.access import api_keys

    terminal.print_table(
        ["name", "role", "sites", "made", "expires", ""],
        [
            (
                key.name,
                key.role,
                ", ".join(key.sites or ["all"]),
                key.created_at.date(),
                key.expires_at and key.expires_at.date(),
                "" if key.valid else "revoked" if key.revoked_at else "expired",
            )
            for key in api_keys.list_keys(terminal.open_installation())
        ],
    )


@keys.command()
def revoke(name: Annotated[str, typer.Argument(help="As `list` shows it.")]) -> None:
    """End a key, and the sign-ins made with it, at once."""
    from spred_reid.service.access import api_keys

    api_keys.revoke_key(terminal.open_installation(), name)
