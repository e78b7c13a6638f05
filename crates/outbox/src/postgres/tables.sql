CREATE TABLE IF NOT EXISTS {state} (
    outbox text PRIMARY KEY,
    format integer NOT NULL,
    id text NOT NULL,
    home text NOT NULL,
    layout text NOT NULL,
    mode text NOT NULL,
    router jsonb NOT NULL DEFAULT '{}',
    slot text,
    publication text,
    membership text,
    message_prefix text,
    keeps_rows boolean NOT NULL,
    first_checkpoint text,
    has_begun boolean NOT NULL DEFAULT false,
    lease text,
    leader text,
    trouble text,
    halt text,
    done text,
    pending text,
    pending_ids bigint[]
);
ALTER TABLE {state} ALTER pending_ids SET STORAGE EXTERNAL;
CREATE TABLE IF NOT EXISTS {poison} (
    outbox text,
    place text,
    number bigint GENERATED ALWAYS AS IDENTITY,
    event text NOT NULL,
    verdict text NOT NULL CHECK (verdict IN ('blocking', 'dead-letter', 'closed')),
    is_passed boolean NOT NULL DEFAULT false,
    cause text NOT NULL,
    since timestamptz NOT NULL DEFAULT now(),
    topic text,
    key bytea,
    is_message boolean NOT NULL,
    content jsonb,
    PRIMARY KEY (outbox, place)
);
