package store

import "time"

// MaxSkew is how far an agent's clock may be from its colony's.
const MaxSkew = 5 * time.Minute
