"""Settings, from SPRED_* variables or from spred.toml in the working directory."""

import base64
import tomllib
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import loky
from cronsim import CronSim, CronSimError
from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError
from tzlocal import get_localzone_name

from spred_reid.common.errors import InvalidInputError
from spred_reid.service.deadline import Deadline
from spred_reid.trainer.job import BackboneName, Effort, RecipeName

Share = Annotated[float, Field(gt=0, lt=1)]


class Settings(BaseSettings):
    """docs/settings.md describes each one."""

    model_config = SettingsConfigDict(env_prefix="SPRED_", env_ignore_empty=True, frozen=True)

    home: Path = Path("spred-data")
    device: Literal["auto", "cpu", "cuda"] = "auto"
    timezone: ZoneInfo = Field(default_factory=lambda: ZoneInfo(get_localzone_name() or "UTC"))
    site_timezones: dict[str, ZoneInfo] = {}
    schedule: str = "0 2 * * *"
    max_upload_mib: PositiveInt = 512
    false_match_rate: Share = 0.01
    cores: PositiveInt | None = None
    max_waiting_queries: NonNegativeInt = 64

    database_url: str | None = Field(None, pattern=r"^postgres(ql)?(\+psycopg)?://", repr=False)
    blob_url: str | None = Field(None, pattern=r"^s3://[^/]")
    milvus_url: str | None = Field(None, pattern=r"^https?://.", repr=False)
    milvus_token: str | None = Field(None, repr=False)
    use_worker: bool = False

    retention_days: float | None = Field(None, gt=0, le=36500)
    keep_releases: PositiveInt = 10
    require_reason: bool = False
    rate_limit: PositiveInt = 12_000
    stale_after_days: float = Field(7, gt=0, le=36500)
    silent_after_hours: float = Field(24, gt=0, le=10**6)
    webhook_url: str | None = Field(None, pattern=r"^https?://.", repr=False)
    webhook_secret: str | None = Field(
        None, pattern=r"^(whsec_)?[A-Za-z0-9+/]{32,}=*$", repr=False, validate_default=True
    )

    recipe: RecipeName = "open"
    backbone: BackboneName | None = None
    weights_dir: Path | None = None
    checkpoint: Path | None = None
    afresh: bool = False
    deadline: Deadline | None = None
    effort: Effort | None = None
    iterations: PositiveInt | None = None
    learning_rate: PositiveFloat | None = None
    danet_iterations: NonNegativeInt | None = None
    seed: int = Field(0, ge=0, lt=2**32)
    min_pending_crops: int = Field(200, ge=8)
    max_pending_crops: int | None = Field(None, ge=8)

    gate_min_people: PositiveInt = 10
    gate_parity_cosine: Share = 0.99
    gate_collapse_cosine: Share = 0.95
    gate_improves_confidence: Share = 0.8
    gate_improves_margin: float = 2
    gate_remembers_confidence: Share = 0.95
    gate_remembers_below_live: float = 5
    gate_remembers_below_best: float = 12
    gate_latency_ratio: PositiveFloat = 1.5
    gate_index_recall: Share = 0.99

    def url_of(self, file: str) -> URL:
        """Of a database that, when embedded, is that file."""
        if self.database_url:
            return make_url(self.database_url).set(drivername="postgresql+psycopg")
        return URL.create("sqlite", database=str(self.home / file))

    def zone_of(self, site: str) -> ZoneInfo:
        return self.site_timezones.get(site, self.timezone)

    @property
    def usable_cores(self) -> int:
        """Unless it is set, as many as the CPU affinity and a container's quota allow."""
        return self.cores or int(loky.cpu_count())

    @property
    def webhook_key(self) -> bytes:
        return base64.b64decode((self.webhook_secret or "").removeprefix("whsec_") + "==")

    @field_validator("webhook_secret")
    @classmethod
    def _signs(cls, secret: str | None, others: ValidationInfo) -> str | None:
        if others.data.get("webhook_url") and not secret:
            raise ValueError("webhooks are signed, so make one with `openssl rand -base64 32`")
        base64.b64decode((secret or "").removeprefix("whsec_") + "==")
        return secret

    @field_validator("database_url")
    @classmethod
    def _well_formed(cls, url: str | None) -> str | None:
        try:
            return url and make_url(url).render_as_string(hide_password=False)
        except ArgumentError, ValueError:
            raise ValueError("write postgresql://USER:PASSWORD@HOST:PORT/DATABASE") from None

    @field_validator("home", "weights_dir", "checkpoint")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().resolve()

    @field_validator("schedule")
    @classmethod
    def _cron(cls, schedule: str) -> str:
        if schedule != "off":
            try:
                next(CronSim(schedule, datetime.now(UTC)))
            except (CronSimError, StopIteration) as error:
                raise ValueError("write a cron line such as '0 2 * * *', or 'off'") from error
        return schedule

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, env_settings, InitSettingsSource(settings_cls, _read_file())

    @classmethod
    def load(cls, **overrides: Any) -> Self:
        try:
            return cls(**overrides)
        except SettingsError as error:
            raise InvalidInputError(f"Bad setting: {error}. Write it as JSON.") from error
        except ValidationError as error:
            faults = (
                f"SPRED_{fault['loc'][0]}".upper() + f": {fault['msg']}" for fault in error.errors()
            )
            raise InvalidInputError(
                f"Bad setting in the environment or spred.toml. {'; '.join(faults)}."
            ) from error


def _read_file() -> dict[str, Any]:
    path = Path("spred.toml")
    try:
        return tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() else {}
    except UnicodeDecodeError as error:
        raise InvalidInputError("spred.toml is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InvalidInputError(f"spred.toml is not valid TOML: {error}. Mend it.") from error
    except OSError as error:
        raise InvalidInputError(
            f"Cannot read spred.toml: {error.strerror}. Check its permissions."
        ) from error
