"""The way in: from PROVIDER/MODEL to something that streams."""

from collections.abc import Mapping
from pathlib import Path

from sluice.providers.credentials import Credentials
from sluice.providers.discovery import Host
from sluice.providers.errors import UnknownModel
from sluice.providers.hosts import host_for
from sluice.providers.model import Model
from sluice.providers.options import ModelOptions
from sluice.providers.services import Service, ServiceSettings, services, spelling
from sluice.providers.transport import Transport


class Providers:
    """Every service, with the hosts and models that are in use, and what they share."""

    def __init__(
        self, configured: Mapping[str, ServiceSettings], cache: Path, models: Mapping[str, ModelOptions] | None = None
    ) -> None:
        self.cache = cache
        self.credentials = Credentials(cache)
        self.transport = Transport(self.credentials)
        self.restarts_replies = True  # False where text that was passed on cannot be taken back.
        self.call_ids: set[str] = set()
        self.services: dict[str, Service] = {}
        self._hosts: dict[str, Host] = {}
        self._models: dict[str, Model] = {}
        self._opened: list[Host] = []  # Replaced ones too: a turn may still be using them.
        self.configure(configured, models)

    def configure(
        self, configured: Mapping[str, ServiceSettings], models: Mapping[str, ModelOptions] | None = None
    ) -> None:
        """Apply the `[providers]` and `[models]` tables. An unchanged service keeps what it has learned."""
        before, self.services = self.services, services(configured, models)
        self._hosts = {name: host for name, host in self._hosts.items() if self.services.get(name) == before[name]}
        self._models = {ref: model for ref, model in self._models.items() if model.service.name in self._hosts}

    def service(self, name: str) -> Service:
        if (known := spelling(name, self.services)) is None:
            raise UnknownModel(f"There is no provider {name!r}. The providers are {', '.join(self.services)}.")
        return self.services[known]

    def host(self, name: str) -> Host:
        service = self.service(name)
        if service.name not in self._hosts:
            host = self._hosts[service.name] = host_for(service, self.transport, self.cache)
            if earlier := [each for each in self._opened if each.service.name == service.name]:
                host.take_over(earlier[-1])
            self._opened.append(host)
        return self._hosts[service.name]

    def model(self, ref: str) -> Model:
        if ref not in self._models:
            provider, _, name = (part.strip() for part in ref.partition("/"))
            if not name:
                raise UnknownModel(f"{ref!r} is not PROVIDER/MODEL. The providers are {', '.join(self.services)}.")
            host = self.host(provider)
            if host.service.problem:
                raise UnknownModel(host.service.problem)
            self._models[ref] = Model(host, name, self.transport, self.call_ids, lambda: self.restarts_replies)
        return self._models[ref]

    async def close(self) -> None:
        while self._opened:
            await self._opened.pop().close()
        await self.transport.close()
