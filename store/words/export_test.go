package words

var ClockOf = clockOf
