"""Which `Host` class knows a service's server."""

from importlib import import_module
from pathlib import Path

from sluice.providers.discovery import AnthropicHost, Host
from sluice.providers.services import Service
from sluice.providers.transport import Transport

# Each class by its module's name and its own, because a chat needs to import only one of them.
_LOCAL_HOSTS = {
    "lmstudio": "LMStudio",
    "llamacpp": "LlamaCpp",
    "ollama": "Ollama",
    "embedded": "Embedded",
    "autodetect": "Autodetect",
}


def host_for(service: Service, transport: Transport, cache: Path) -> Host:
    if service.kind in _LOCAL_HOSTS:
        kind = service.kind
    elif service.api == "anthropic":
        return AnthropicHost(service, transport, cache)
    elif not service.kind and service.api == "ollama":
        kind = "ollama"
    elif not service.kind and service.local:
        kind = "autodetect"
    else:
        return Host(service, transport, cache)
    host_class: type[Host] = getattr(import_module(f"sluice.providers.local.{kind}"), _LOCAL_HOSTS[kind])
    return host_class(service, transport, cache)
