"""Settings. The environment variables read here are listed in docs/running.md."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode

import dj_database_url
import platformdirs
from django.utils.csp import CSP

from motifs.core import data_directory
from motifs.core.errors import MotifsError, SetupError
from motifs.core.origins import parse_origin


def _get_int_env(name: str, default: int) -> int:
    value = os.environ.get(name) or str(default)
    if not value.isdecimal():
        raise SetupError(f"{name} must be a whole number, not {value!r}.")
    return int(value)


def _get_list_env(name: str, separator: str = ",") -> list[str]:
    return [part.strip() for part in os.environ.get(name, "").split(separator) if part.strip()]


def _add_tls_verification(redis_url: str) -> str:
    """Add certificate verification options to a rediss:// `redis_url`.

    Without them, Celery's broker verifies no certificate and its result backend refuses to start.
    """
    if not redis_url.startswith("rediss://"):
        return redis_url
    base_url, _, query = redis_url.partition("?")
    options = {"ssl_cert_reqs": "required"} | dict(parse_qsl(query))
    options.setdefault("ssl_check_hostname", str(options["ssl_cert_reqs"] != "none"))
    return f"{base_url}?{urlencode(options)}"


DATA_DIR = data_directory.ensure_data_directory()
FILES_DIR = DATA_DIR / "files"
SOCKETS_DIR = data_directory.get_socket_directory(DATA_DIR)
CACHE_DIR = platformdirs.user_cache_path("motifs")
MODELS_DIR = CACHE_DIR / "models"

# A wheel carries the templates and static files inside the package; a checkout has them beside it.
_PACKAGE_DIR = Path(__file__).resolve().parent
_ASSETS_DIR = _PACKAGE_DIR if (_PACKAGE_DIR / "templates").is_dir() else _PACKAGE_DIR.parent

SEARCHES_PER_MINUTE = _get_int_env("MOTIFS_SEARCHES_PER_MINUTE", 60)
MAX_CONCURRENT_SEARCHES = _get_int_env("MOTIFS_SEARCHES_AT_ONCE", 24) or 1
SEARCH_QUOTA_BYTES = _get_int_env("MOTIFS_SEARCH_QUOTA_MB", 5000) * 10**6
PROXY_COUNT = _get_int_env("MOTIFS_PROXY_COUNT", 0)
CPU_COUNT = os.process_cpu_count() or 1
BACKGROUND_WORKERS = _get_int_env("MOTIFS_BACKGROUND_WORKERS", 0)
STARTS_WORKERS = bool(_get_int_env("MOTIFS_START_WORKERS", 1))
SIGLIP = bool(_get_int_env("MOTIFS_SIGLIP", 1))
IMPORT_DIRECTORIES = [Path(path) for path in _get_list_env("MOTIFS_IMPORT_FOLDERS", os.pathsep)]
ALLOW_PRIVATE_DOWNLOADS = bool(_get_int_env("MOTIFS_ALLOW_PRIVATE_DOWNLOADS", 0))
try:
    EMBED_ORIGINS = [parse_origin(origin) for origin in _get_list_env("MOTIFS_EMBED_ORIGINS")]
except MotifsError as error:
    raise SetupError(f"MOTIFS_EMBED_ORIGINS: {error}") from error

DEBUG = False
CONFIGURED_SECRET_KEY = os.environ.get("MOTIFS_SECRET_KEY", "")
SECRET_KEY = CONFIGURED_SECRET_KEY or data_directory.get_or_create_secret_key(DATA_DIR)
CONFIGURED_HOSTS = _get_list_env("MOTIFS_ALLOWED_HOSTS")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *CONFIGURED_HOSTS]

DATABASE_URL = os.environ.get("DATABASE_URL", "")
_EMBEDDED_DATABASE = {
    "ENGINE": "django.db.backends.postgresql",
    "HOST": str(SOCKETS_DIR / "postgres"),
    "PORT": 5432,
    "NAME": "postgres",
    "USER": "motifs",
}
try:
    _DATABASE: dict[str, Any] = (
        dict(dj_database_url.parse(DATABASE_URL)) if DATABASE_URL else _EMBEDDED_DATABASE
    )
except ValueError as error:
    raise SetupError("DATABASE_URL must look like postgres://user:password@host:5432/name.") from error
# This affects only `core.raw_sql`: Django's own cursors never prepare statements.
_OPTIONS = {"prepare_threshold": 1, **_DATABASE.get("OPTIONS", {})}
DATABASES = {"default": {**_DATABASE, "OPTIONS": _OPTIONS, "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}}

REDIS_URL = os.environ.get("REDIS_URL", "")
REDIS_SOCKET = SOCKETS_DIR / "redis.sock"
REDIS_LOCATION = _add_tls_verification(REDIS_URL) or f"unix://{REDIS_SOCKET}"
REDIS_TIMEOUTS = {"socket_timeout": 3, "socket_connect_timeout": 2}
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.redis.RedisCache",
        "LOCATION": REDIS_LOCATION,
        "OPTIONS": REDIS_TIMEOUTS,
    }
}

INSTALLED_APPS = [
    "motifs",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "leaflet",
    "ninja",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "corsheaders.middleware.CorsMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "motifs.shop.iframe.FrameMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "motifs.web.middleware.LanguageMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "motifs.web.middleware.ErrorResponseMiddleware",
    "motifs.web.middleware.PostOnlyRedirectMiddleware",
]
ROOT_URLCONF = "motifs.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.template.context_processors.i18n",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "motifs.web.context_processors.get_site_context",
            ],
            "builtins": [
                "django.templatetags.i18n",
                "django.templatetags.l10n",
                "django.templatetags.static",
                "django.contrib.humanize.templatetags.humanize",
                "motifs.web.template_filters",
            ],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS_DIR / "static"]
WHITENOISE_USE_FINDERS = True
_S3_BUCKET = os.environ.get("MOTIFS_S3_BUCKET", "")
_S3_STORAGE = {
    "BACKEND": "motifs.core.s3_storage.BucketStorage",
    "OPTIONS": {"bucket_name": _S3_BUCKET, "endpoint_url": os.environ.get("MOTIFS_S3_ENDPOINT") or None},
}
_LOCAL_STORAGE = {"BACKEND": "motifs.core.storage.AtomicStorage", "OPTIONS": {"location": FILES_DIR}}
STORAGES = {
    "default": _S3_STORAGE if _S3_BUCKET else _LOCAL_STORAGE,
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

MAX_PHOTO_BYTES = 100 * 10**6
MAX_IMPORT_UPLOAD_BYTES = 50 * 10**9
DATA_UPLOAD_MAX_NUMBER_FILES = 5000
DATA_UPLOAD_MAX_NUMBER_FIELDS = 6000
FILE_UPLOAD_TEMP_DIR = DATA_DIR
FILE_UPLOAD_MAX_MEMORY_SIZE = 16 * 2**20

AUTH_USER_MODEL = "motifs.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "home"
CSRF_FAILURE_VIEW = "motifs.web.error_responses.handle_csrf_failure"
if PROXY_COUNT:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
HTTPS = bool(_get_int_env("MOTIFS_HTTPS", 0))
if HTTPS and not (PROXY_COUNT and CONFIGURED_HOSTS):
    raise SetupError("MOTIFS_HTTPS needs a proxy in front: set MOTIFS_PROXY_COUNT and MOTIFS_ALLOWED_HOSTS.")
SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = LANGUAGE_COOKIE_SECURE = HTTPS
# Load balancers probe each server directly, over HTTP.
SECURE_REDIRECT_EXEMPT = [r"^healthz$"]
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if HTTPS else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = bool(_get_int_env("MOTIFS_HTTPS_SUBDOMAINS", 0))
SECURE_CSP = {
    "default-src": [CSP.SELF],
    "img-src": [CSP.SELF, "blob:", "data:"],
    "base-uri": [CSP.NONE],
    "form-action": [CSP.SELF],
    "frame-ancestors": [CSP.NONE],
    "object-src": [CSP.NONE],
}
# The shop's iframe module decides which origins are allowed.
CORS_URLS_REGEX = r"^/api/"
CORS_EXPOSE_HEADERS = ["Retry-After"]

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("id", "Bahasa Indonesia"), ("hi", "हिन्दी"), ("es", "Español")]
# The message catalogs are in motifs/locale, the app's default locale directory.
FORMAT_MODULE_PATH = "motifs.locale"
LANGUAGE_COOKIE_AGE = 365 * 24 * 3600
LANGUAGE_COOKIE_SAMESITE = "Lax"
TIME_ZONE = "UTC"

# With DEBUG off, Django's default configuration would not log errors to the console.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"timed": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "timed"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    # Outages are logged with their cause. Logging each 503 for an over-capacity search would only add load.
    "filters": {
        "not_503": {
            "()": "django.utils.log.CallbackFilter",
            "callback": lambda record: getattr(record, "status_code", None) != 503,
        }
    },
    "loggers": {"django": {"level": "ERROR"}, "django.request": {"filters": ["not_503"]}},
}
