//! SVG plots of means with their bands.

use plotters::coord::Shift;
use plotters::prelude::*;

use super::{BAND, Result};

pub const BLUE: RGBColor = RGBColor(31, 119, 180);
pub const ORANGE: RGBColor = RGBColor(230, 97, 1);
pub const GREY: RGBColor = RGBColor(70, 70, 70);

/// One set of axes. An empty label is left out of the legend.
#[derive(Default)]
pub struct Panel {
    title: String,
    axes: [String; 2],
    layers: Vec<Layer>,
}

struct Layer {
    label: String,
    color: RGBColor,
    points: Vec<(f64, f64)>,
    mark: Mark,
}

enum Mark {
    Dots,
    /// A line, with the outline of its band if it has one.
    Line(Vec<(f64, f64)>),
}

impl Panel {
    pub fn new(title: &str, x_label: &str, y_label: &str) -> Self {
        Self { title: title.into(), axes: [x_label.into(), y_label.into()], layers: Vec::new() }
    }

    pub fn dots(self, label: &str, color: RGBColor, x: &[f64], y: &[f64]) -> Self {
        self.layer(label, color, x, y, Mark::Dots)
    }

    pub fn line(self, label: &str, color: RGBColor, x: &[f64], y: &[f64]) -> Self {
        self.band(label, color, x, y, &[])
    }

    /// The line of `mean` inside its 95% band.
    pub fn band(
        self,
        label: &str,
        color: RGBColor,
        x: &[f64],
        mean: &[f64],
        variance: &[f64],
    ) -> Self {
        let edge = |side: f64| {
            (0..variance.len()).map(move |i| (x[i], mean[i] + side * variance[i].sqrt()))
        };
        self.layer(label, color, x, mean, Mark::Line(edge(BAND).chain(edge(-BAND).rev()).collect()))
    }

    fn layer(mut self, label: &str, color: RGBColor, x: &[f64], y: &[f64], mark: Mark) -> Self {
        let points = x.iter().copied().zip(y.iter().copied()).collect();
        self.layers.push(Layer { label: label.into(), color, points, mark });
        self
    }

    fn range(&self, coordinate: fn(&(f64, f64)) -> f64) -> std::ops::Range<f64> {
        let points = self.layers.iter().flat_map(|layer| match &layer.mark {
            Mark::Dots => layer.points.iter().chain(&[]),
            Mark::Line(outline) => layer.points.iter().chain(&outline[..]),
        });
        let extend = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
        let (low, high) = points.map(coordinate).fold((f64::INFINITY, f64::NEG_INFINITY), extend);
        low - 0.02 * (high - low)..high + 0.02 * (high - low)
    }

    fn draw(&self, area: &DrawingArea<SVGBackend<'_>, Shift>) -> Result {
        let mut chart = ChartBuilder::on(area)
            .caption(&self.title, ("sans-serif", 20))
            .margin(12)
            .x_label_area_size(42)
            .y_label_area_size(56)
            .build_cartesian_2d(self.range(|point| point.0), self.range(|point| point.1))?;
        let tick = |value: &f64| format!("{}", (value * 1e6).round() / 1e6 + 0.0);
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.08))
            .label_style(("sans-serif", 15))
            .x_labels(8)
            .x_label_formatter(&tick)
            .y_label_formatter(&tick)
            .x_desc(&self.axes[0])
            .y_desc(&self.axes[1])
            .draw()?;
        for &Layer { ref label, color, ref points, ref mark } in &self.layers {
            let series = match mark {
                Mark::Dots => chart
                    .draw_series(points.iter().map(|&at| Circle::new(at, 2, color.filled())))?,
                Mark::Line(outline) => {
                    chart.draw_series([Polygon::new(outline.clone(), color.mix(0.25))])?;
                    chart.draw_series(LineSeries::new(points.iter().copied(), color))?
                }
            };
            if !label.is_empty() {
                series
                    .label(label)
                    .legend(move |(x, y)| Circle::new((x + 10, y), 4, color.filled()));
            }
        }
        if self.layers.iter().any(|layer| !layer.label.is_empty()) {
            let mut legend = chart.configure_series_labels();
            legend.position(SeriesLabelPosition::UpperLeft).label_font(("sans-serif", 15));
            legend.background_style(WHITE.mix(0.8)).draw()?;
        }
        Ok(())
    }
}

/// Writes `panels` to the SVG file `path`, `columns` to a row.
pub fn save(path: &str, columns: usize, panels: &[Panel]) -> Result {
    let rows = panels.len().div_ceil(columns);
    let (width, height) = if columns > 2 { (380, 300) } else { (1100 / columns, 420) };
    let size = ((width * columns) as u32, (height * rows) as u32);
    let page = SVGBackend::new(path, size).into_drawing_area();
    page.fill(&WHITE)?;
    panels
        .iter()
        .zip(page.split_evenly((rows, columns)))
        .try_for_each(|(panel, area)| panel.draw(&area))?;
    page.present()?;
    println!("wrote {path}");
    Ok(())
}
