package store

// Activity is a function's highest measured share of working time, and its highest error rate.
type Activity struct{ Share, ErrorRate float64 }

// RecentMeasurements is how many of a build's measurements Reader.Activity looks at.
const RecentMeasurements = 10

// Document says which text stands for a function in vector search.
type Document struct {
	Function int32
	Hash     int64
}

// Embedding is the vector of the text with a hash.
type Embedding struct {
	Hash   int64
	Vector []float32
}

// Neighbour is a function and the cosine between its vector and a query's.
type Neighbour struct {
	Function   int32
	Similarity float64
}
