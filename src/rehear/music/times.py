"""Times in a listener's files. One without a zone is in UTC."""

from datetime import UTC, datetime


def aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def unix_time(iso: str) -> float:
    return aware(datetime.fromisoformat(iso)).timestamp()
