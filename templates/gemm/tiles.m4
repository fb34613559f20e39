// The Hopper kernel's tile shapes, as TILE(rows of y, columns of y). Each line becomes one unit in gen/,
// and the planner considers it. Rows are a multiple of 16 up to 256, and columns 64 or 128.
TILE(16, 64)
TILE(32, 64)
TILE(64, 64)
TILE(128, 64)
TILE(16, 128)
TILE(64, 128)
TILE(96, 128)
TILE(128, 128)
TILE(160, 128)
TILE(192, 128)
TILE(224, 128)
TILE(256, 128)
