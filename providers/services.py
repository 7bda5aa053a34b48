"""The services in force: the presets, with the user's settings and environment applied."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Annotated
from urllib.parse import urljoin, urlsplit

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from sluice.providers import addresses, lazy, parameters
from sluice.providers.dialect import Api
from sluice.providers.errors import ProviderError
from sluice.providers.options import ModelOptions, matches, options_for
from sluice.providers.presets import PRESETS, Preset, preset_at

_UNVERSIONED = lazy.regex(r"(/openai(/responses|/deployments/.*)?)?/*")


class ServiceSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """A `[providers.NAME]` table. Under a preset's name it overrides that preset."""

    api: Api | None = None
    base_url: str = ""
    api_key_env: str = ""
    context_window: Annotated[int, Meta(ge=512)] | None = None
    local: bool | None = None
    api_key_command: str = ""
    headers: dict[str, str] = {}
    query: dict[str, str] = {}


class Service(Preset, frozen=True):
    """A provider as it is configured."""

    kind: str = ""  # The preset whose server this is, if that is known.
    chosen: bool = False  # The user gave the address. A default one may belong to any program.
    context_window: int | None = None
    key_command: str = ""
    headers: dict[str, str] = {}  # With lower-case names.
    query: dict[str, str] = {}
    models: dict[str, ModelOptions] = {}  # The `[models]` tables that may apply to it, by pattern.
    problem: str = ""  # Why it cannot be used.

    def __repr__(self) -> str:
        return f"Service({self.name!r}, {self.base_url!r})"  # Its headers may be secrets.

    @property
    def label(self) -> str:
        return self.title or self.name

    @property
    def root(self) -> str:
        """Where a local server keeps what is not OpenAI's API."""
        return self.base_url.removesuffix("/v1")

    @property
    def address_setting(self) -> str:
        """Where the user would correct the address."""
        if self.url_variable and (_variable(self.url_variable) or (self.local and not self.chosen)):
            return self.url_variable
        return f"providers.{self.name}.base_url in config.toml"

    def options(self, *names: str) -> ModelOptions:
        """The options of the model that goes by these names."""
        if not self.models:
            return ModelOptions()
        spellings = {each for name in names for each in (name, name.removesuffix(":latest"))}
        return options_for(spellings | {f"{self.name}/{name}" for name in spellings}, self.models)

    def for_model(self, name: str) -> "Service":
        """The service, at the path and on the wire at which it serves this model."""
        for route in self.routes:
            if re.search(route.models, name):
                return replace(self, api=route.api, base_url=self.root.removesuffix("/openai") + route.path)
        return self


def spelling(name: str, names: Iterable[str]) -> str | None:
    """Which of `names` is meant, so that "Ollama" and "llama.cpp" are found."""

    def bare(word: str) -> str:
        return "".join(filter(str.isalnum, word.casefold()))

    alike = [known for known in names if bare(known) == bare(name)]
    return name if name in alike else next(iter(alike), None)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _at_address(service: Service, written: str) -> Service:
    """The service at an address that the user gave."""
    url = addresses.base_url(written, service.api, versioned=service.local and bool(service.url_variable))
    if service.url_path and _UNVERSIONED.fullmatch(urlsplit(written.strip()).path):
        url = urljoin(url, service.url_path)
    known = preset_at(url)
    if known and not service.kind:
        service = replace(service, kind=known.name, dialect=known.dialect, needs_key=True)
    return replace(
        service,
        base_url=url,
        other_urls=(),
        chosen=True,
        local=service.local and addresses.is_local(url),  # A hosted service stays remote behind a local proxy.
        needs_key=service.needs_key and bool(known),
    )


def _with_table(service: Service, table: ServiceSettings) -> Service:
    where, variable = f"providers.{service.name}", table.api_key_env.strip().removeprefix("$")
    if "/" in service.name or not service.name:
        raise ProviderError(f"{where}: A provider's name cannot be empty or contain a slash.")
    if variable and not (variable.isascii() and variable.isidentifier()):
        raise ProviderError(f"{where}.api_key_env: Give the name of an environment variable, not the key itself.")
    service = replace(
        service,
        api=table.api or service.api,
        routes=() if table.api else service.routes,
        key_variables=(variable,) if variable else service.key_variables,
        key_command=table.api_key_command.strip(),
        context_window=table.context_window,
    )
    if not table.base_url.strip() and not service.kind:
        raise ProviderError(f"{where}.base_url: Missing. Only {', '.join(PRESETS)} need no address.")
    if table.base_url.strip():
        if not service.local:  # The vendor's variables are shared with other programs, and may be for another gateway.
            service = replace(service, url_variable="", headers_variable="")
        try:
            return _at_address(service, table.base_url)
        except ValueError as error:
            raise ProviderError(f"{where}.base_url: {error}") from None
    if table.api and service.local and service.url_variable:  # Ollama's two APIs live under different paths.
        return replace(service, base_url=addresses.base_url(service.base_url, table.api))
    return service


def _with_address_variable(service: Service) -> Service:
    """A bad variable may be meant for another program, so it is an error only when its service is used."""
    if not (written := _variable(service.url_variable)):
        return service
    # A gateway gets the token that was set for it, and not the vendor's key beside it.
    keys = sorted(service.key_variables, key=lambda name: not name.endswith("_AUTH_TOKEN"))
    service = replace(service, local=PRESETS[service.name].local, key_variables=tuple(keys))
    try:
        return _at_address(service, addresses.ollama_host(written) if service.kind == "ollama" else written)
    except ValueError as error:
        return replace(service, problem=f"{service.url_variable}: {error}", other_urls=())


def _with_whole_address(service: Service) -> Service:
    """Some services have an address for each region, or for each customer."""
    setting = f"providers.{service.name}.base_url in config.toml"
    if "{region}" in service.base_url and service.region_variables:
        region = next(filter(None, map(_variable, service.region_variables)), "")
        if re.fullmatch(r"[a-z]+(-[a-z]+)+-\d+", region):
            return replace(service, base_url=service.base_url.replace("{region}", region))
        fix = f"Set {service.region_variables[0]} to one such as us-east-1, or set {setting}."
        return replace(service, problem=f"{service.label} needs a region. {fix}")
    if not (service.base_url or service.local or service.problem):
        return replace(service, problem=f"{service.label} needs its address. Set {service.url_variable} or {setting}.")
    return service


def _with_parameters(service: Service, table: ServiceSettings) -> Service:
    """With its own headers and query. Like a bad address, a missing variable stops only this service."""
    where = f"providers.{service.name}"
    try:
        headers = parameters.headers_from_environment(service.headers_variable, service.header_variables)
        headers |= parameters.headers(table.headers, f"{where}.headers")
        query = parameters.expanded(table.query, f"{where}.query")
    except ValueError as error:
        return replace(service, problem=service.problem or str(error))
    has_key = not headers.keys().isdisjoint(("authorization", "x-api-key", "api-key"))
    return replace(service, headers=headers, query=query, needs_key=service.needs_key and not has_key)


def _tables_by_service(models: Mapping[str, ModelOptions], names: Iterable[str]) -> dict[str, dict[str, ModelOptions]]:
    """A pattern with no slash is for a model's name at any provider."""
    tables: dict[str, dict[str, ModelOptions]] = {name: {} for name in names}
    for pattern, options in models.items():
        provider, slash, model = pattern.strip().partition("/")
        if slash and not re.search(r"[*?[]", provider):
            if not (known := spelling(provider, tables)):
                fix = f'Write PROVIDER/MODEL, or "*/{pattern}" for any provider.'
                raise ProviderError(f'models."{pattern}": There is no provider {provider!r}. {fix}')
            tables[known][f"{known}/{model}"] = options
        else:
            for name in tables:
                if not slash or matches(name, provider):
                    tables[name][pattern] = options
    return tables


def services(
    configured: Mapping[str, ServiceSettings], models: Mapping[str, ModelOptions] | None = None
) -> dict[str, Service]:
    """Every provider, by name."""
    tables = {spelling(name, PRESETS) or name.strip(): table for name, table in configured.items()}
    known = {}
    for name, options in _tables_by_service(models or {}, PRESETS | tables).items():
        table = tables.get(name, ServiceSettings())
        service = Service(**asdict(PRESETS[name]), kind=name) if name in PRESETS else Service(name)
        service = _with_whole_address(_with_address_variable(_with_table(service, table)))
        local = service.local if table.local is None else table.local
        known[name] = replace(_with_parameters(service, table), models=options, local=local)
    return known


def key_variables(configured: Mapping[str, ServiceSettings]) -> set[str]:
    """Every environment variable that may hold a provider's key, or one of its secret headers or parameters."""
    every = (*PRESETS.values(), *services(configured).values())
    names = {name for service in every for name in (*service.key_variables, service.headers_variable) if name}
    for table in configured.values():
        names |= parameters.secret_variables(table.headers) | parameters.secret_variables(table.query)
    return names
