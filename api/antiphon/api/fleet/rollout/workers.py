from sqlalchemy.orm import Session


def live(db: Session) -> list:
    return []
