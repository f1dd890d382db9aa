-- A stack names its frames by small numbers, which DuckDB packs into a few bits each,
-- instead of by their hashes. convertStacks fills the new table and drops the old.

ALTER TABLE frames RENAME TO format1_frames;
ALTER TABLE stacks RENAME TO format1_stacks;

CREATE TABLE frames (
    build_key     INTEGER NOT NULL,
    frame_id      BIGINT  NOT NULL, -- a hash of its content and its build
    frame_key     INTEGER NOT NULL, -- from 1, over all builds; those of expired frames are used again
    function_name VARCHAR NOT NULL,
    file_path     VARCHAR NOT NULL,
    line_number   BIGINT  NOT NULL,
    start_line    BIGINT  NOT NULL,
    is_inlined    BOOLEAN NOT NULL,
    address       UBIGINT NOT NULL,
    module        VARCHAR NOT NULL USING COMPRESSION dictionary, -- empty for the executable
    module_id     VARCHAR NOT NULL USING COMPRESSION dictionary
);

INSERT INTO frames
SELECT build_key, frame_id, row_number() OVER (), function_name, file_path, line_number, start_line, is_inlined, address, module, module_id
FROM format1_frames;

DROP TABLE format1_frames;

CREATE TABLE stacks (
    build_key  INTEGER   NOT NULL,
    stack_id   BIGINT    NOT NULL, -- a hash of its frames' ids
    depth      INTEGER   NOT NULL,
    frame_keys INTEGER[] NOT NULL, -- outermost first
    -- callgraph.Outline. The steps are empty unless the stack is recursive.
    steps      INTEGER[] NOT NULL,
    likeness   BIGINT    NOT NULL
);
