"""Which `Host` class knows a service's server."""

import pkgutil
from pathlib import Path

from sluice.providers.discovery import AnthropicHost, Host
from sluice.providers.services import Service
from sluice.providers.transport import Transport

# By name, because a chat needs to import only one of them.
_LOCAL_HOSTS = {
    "lmstudio": "lmstudio:LMStudio",
    "llamacpp": "llamacpp:LlamaCpp",
    "ollama": "ollama:Ollama",
    "embedded": "embedded:Embedded",
    "autodetect": "autodetect:Autodetect",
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
    host_class: type[Host] = pkgutil.resolve_name(f"sluice.providers.local.{_LOCAL_HOSTS[kind]}")
    return host_class(service, transport, cache)
